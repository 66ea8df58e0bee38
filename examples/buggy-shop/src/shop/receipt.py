import os

from shop.cart import Cart


def money(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"


def receipt(cart: Cart) -> str:
    lines = [f"{count} x {name}: {money(price)}" for name, price, count in cart.items]
    return "\n".join([*lines, f"Total: {money(cart.total())}"])
