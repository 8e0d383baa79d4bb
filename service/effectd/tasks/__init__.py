"""What runs inside a worker. Only this package loads models and reads tables."""
