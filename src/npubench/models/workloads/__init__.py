"""Float models with their inputs: generated from parameters, or read from a user's file."""
