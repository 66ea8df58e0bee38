import pytest

from shop.cart import Cart
from shop.receipt import receipt


def test_subtotal_counts_quantities():
    cart = Cart()
    cart.add("tea", 250, quantity=3)
    assert cart.subtotal() == 750


def test_quantity_must_be_positive():
    with pytest.raises(ValueError):
        Cart().add("tea", 250, quantity=0)


def test_discount_lowers_the_total():
    cart = Cart(discount_percent=10)
    cart.add("teapot", 2000)
    assert cart.total() == 1800


def test_receipt_ends_with_the_total():
    cart = Cart()
    cart.add("tea", 205, quantity=2)
    assert receipt(cart) == "2 x tea: 2.05\nTotal: 4.10"
