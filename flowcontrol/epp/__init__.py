"""What is known of an EPP: its builds, its config, and the set-up that is in force."""
