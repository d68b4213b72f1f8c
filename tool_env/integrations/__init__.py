"""Shells that put the one episode loop inside TRL, verl and SkyRL."""
