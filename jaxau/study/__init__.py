"""The layer above the algorithms: methods by name, training and prediction on studies, and model files."""
