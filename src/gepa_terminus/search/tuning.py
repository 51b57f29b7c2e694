"""The search's levers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The defaults were chosen on the replay benchmark, which also switches each lever off in turn."""

    several_proposals: bool = True
    window: int = 2
    """The most trials that one racer has running. Further slots go to further proposals."""
    fewest_trials: int = 3
    most_trials: int = 8
    behind: float = -0.1
    """A racer is dropped below this lead, in units of a typical edit. The bar rises to 0 as it races."""
    ahead: float = 0.2
    """A racer is accepted above this lead, or with any lead once it has had all its trials."""
    early_lead: bool = True
    """A racer may be accepted before it has run the whole validation set."""
    informative_tasks: bool = True
    haste: float = 0.5
    """How much short tasks are preferred: information is divided by seconds to this power."""
    reuse_failures: bool = True
