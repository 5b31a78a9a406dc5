// The pool page.
import "./tabs.js";
import "./range.js";
import "./parts.js";
import "./pause.js";
