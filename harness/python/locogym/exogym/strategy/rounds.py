"""When a round of local steps ends."""

from numbers import Real


def check_count(owner: object, name: str, value: object) -> None:
    if not isinstance(value, Real) or float(value) < 1 or float(value) % 1 > 0:
        raise ValueError(f"{type(owner).__name__}: {name} is {value!r}; give a whole number of 1 or more")


class InRounds:
    _round_began = 0  # in completed steps

    def _ends_round(self, local_step: int, length: int) -> bool:
        """True after steps `length`, 2·`length` and so on; the next round then begins.

        It counts from the last round rather than by a remainder, for subclasses that choose the moment
        themselves. They ask only when `length` divides `local_step`, or always pass the same such number.
        """
        taken = local_step + 1 - self._round_began
        if taken < length and not (taken == 0 and local_step > 0):
            return False
        self._round_began = local_step + 1
        return True
