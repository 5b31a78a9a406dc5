// How htmx behaves on every page. It reads these settings once the document has loaded.
import "./fragments.js";
import "./morph.js";

Object.assign(htmx.config, {
  // The Content-Security-Policy allows neither eval nor inline styles.
  allowEval: false,
  includeIndicatorStyles: false,
  attributesToSettle: [],
  // A page holds what one user may see, so no copy of it is left in the browser's storage.
  historyCacheSize: 0,
  refreshOnHistoryMiss: true,
  // An error comes as a fragment that names its cause, and is shown like any other answer.
  responseHandling: [
    { code: "204", swap: false },
    { code: "[23]..", swap: true },
    { code: "[45]..", swap: true, error: true },
  ],
  defaultSettleDelay: 0,
  // Longer than the server waits for Prometheus, or lets a forecast run.
  timeout: 120_000,
});
