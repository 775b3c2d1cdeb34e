"""Splits the loop's time into parts. Spans give the lengths, and samples of its stack say what filled them."""
