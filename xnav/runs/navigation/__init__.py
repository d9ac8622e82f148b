"""Training, evaluating and showing navigation policies."""
