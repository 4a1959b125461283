"""What the backend made of each graph."""

import collections
import dataclasses


@dataclasses.dataclass(repr=False)
class Report:
    """By the names of the ATen graph's nodes. A backward pass adds its own once it is compiled."""

    taken: dict[str, str] = dataclasses.field(default_factory=dict)  # Each product's kernel: "conv+batch_norm+relu".
    left: dict[str, str] = dataclasses.field(default_factory=dict)  # Why, for each node that computes anything.
    products_left: list[str] = dataclasses.field(default_factory=list)
    regions: int = 0  # Each is one native call.

    def __repr__(self) -> str:
        count = sum(kernel != "attention" for kernel in self.taken.values())
        lines = [f"Strop took {count} of {count + len(self.products_left)} convolutions and linears"]
        lines += [f"  {count} x {kernel}" for kernel, count in collections.Counter(self.taken.values()).items()]
        lines += [f"  left {name}: {self.left[name]}" for name in self.products_left]
        others: dict[str, list[str]] = collections.defaultdict(list)
        for name, reason in self.left.items():
            others[reason] += [name] * (name not in self.products_left)
        for reason, names in others.items():
            more = f" and {len(names) - 3} more" * (len(names) > 3)
            lines += [f"  left {', '.join(names[:3])}{more}: {reason}"] * bool(names)
        return "\n".join(lines)


_reports: collections.deque[Report] = collections.deque(maxlen=256)


def publish(report: Report) -> None:
    _reports.append(report)


def reports() -> list[Report]:
    """One for each of the graphs that were compiled last, the newest at the end."""
    return list(_reports)
