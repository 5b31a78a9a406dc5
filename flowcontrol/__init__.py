"""The EPP's flow control, recomputed: config, ceilings, readings, diagnoses and forecasts."""
