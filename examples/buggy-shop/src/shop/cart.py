from dataclasses import dataclass, field


@dataclass
class Cart:
    items: list[tuple[str, int, int]] = field(default_factory=list)
    discount_percent: int = 0

    def add(self, name: str, price: int, quantity: int = 1) -> None:
        if quantity < 1:
            raise ValueError("quantity must be at least 1")
        self.items.append((name, price, quantity))

    def subtotal(self) -> int:
        return sum(price * quantity for _, price, quantity in self.items)

    def total(self) -> int:
        discount = self.subtotal() * self.discount_percent // 100
        return self.subtotal() + discount
