"""One module per figure. Each makes one point, and says it in its title."""
