"""What Kubernetes says about each InferencePool."""
