"""Why a pool got worse. Load is arrivals × time per request ÷ what the endpoints can take, so one of those moved."""
