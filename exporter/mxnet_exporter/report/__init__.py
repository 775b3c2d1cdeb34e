"""Presents profiles: terminal text, JSON, HTML and Chrome traces."""
