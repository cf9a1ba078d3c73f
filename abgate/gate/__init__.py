"""From evidence to a verdict, its reasons and its next step."""
