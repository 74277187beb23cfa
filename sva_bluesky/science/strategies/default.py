from ..situation import Choice, Situation


class Default:
    def __init__(self, gp: bool) -> None:
        self.gp = gp

    def choose(self, now: Situation) -> Choice | None:
        return None
