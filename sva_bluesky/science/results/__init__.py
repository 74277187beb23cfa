"""A campaign's answers: transitions, regions and optima."""
