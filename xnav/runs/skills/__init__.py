"""The skill commands: they read motions, train, score and draw."""
