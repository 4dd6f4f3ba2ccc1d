"""Checks that a plugin's author runs on an oracle or a master."""
