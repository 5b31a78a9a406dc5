"""EndpointPickerConfig, read as the EPP reads it."""
