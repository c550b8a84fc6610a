"""Fits a head's stages and its decision to rows that the members have not seen."""
