"""Ask the model for prose about the hits: reasons and answers."""
