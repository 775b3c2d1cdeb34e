"""Presents profiles: findings, terminal text, JSON, HTML and Chrome traces."""
