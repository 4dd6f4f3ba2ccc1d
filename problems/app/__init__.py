"""The commands, with their data tables and saved models."""
