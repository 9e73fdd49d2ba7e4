"""What is computed from the CDM: Achilles results and quality checks."""
