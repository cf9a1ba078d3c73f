"""The append-only record of decisions and of what people did about them."""
