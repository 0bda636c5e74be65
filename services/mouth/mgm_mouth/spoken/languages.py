"""How English and Chinese say each kind of number. Numbers come as strings of ASCII digits."""

import calendar
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

from cn2an import an2cn
from num2words import num2words

_LONGEST_COUNT = 15  # digits; anything longer is a code


class Language(ABC):
    space: str
    full_stop: str
    comma: str
    # How signs are read. "to" is the dash of a range, "-" makes a number negative, and "−" subtracts.
    signs: Mapping[str, str]

    def join(self, *words: str) -> str:
        return self.space.join(filter(None, words))

    def number(self, written: str) -> str:
        """A count, with any grouping commas and decimals."""
        whole, _, decimals = written.replace(",", "").partition(".")
        is_code = len(whole) > _LONGEST_COUNT or (len(whole) > 1 and whole.startswith("0"))
        said = self.digits(whole) if is_code or not whole else self.count(int(whole))
        return self.join(said, self.signs["point"], self.digits(decimals)) if decimals else said

    def digits(self, written: str) -> str:
        return self.join(*(self.count(int(digit)) for digit in written))

    @abstractmethod
    def count(self, value: int) -> str: ...

    @abstractmethod
    def year(self, written: str) -> str: ...

    @abstractmethod
    def percent(self, said: str) -> str: ...

    @abstractmethod
    def fraction(self, top: int, bottom: int) -> str: ...

    @abstractmethod
    def money(self, sign: str, amount: str, scale: str) -> str: ...

    @abstractmethod
    def date(self, year: str, month: int, day: int) -> str: ...

    @abstractmethod
    def time(self, hour: int, minute: int) -> str: ...


class English(Language):
    space, full_stop, comma = " ", ".", ","
    signs = MappingProxyType(
        {"to": "to", "point": "point", "-": "minus", "+": "plus", "×": "times", "÷": "divided by", "=": "equals"}
        | {"−": "minus", "&": "and", "@": "at", ".": "dot", "/": "slash", "%": "percent"}
        | {"°": "degrees", "°C": "degrees Celsius", "°F": "degrees Fahrenheit"}
    )
    _CURRENCIES = MappingProxyType(
        {
            "$": ("dollar", "dollars", "cent", "cents"),
            "€": ("euro", "euros", "cent", "cents"),
            "£": ("pound", "pounds", "penny", "pence"),
            "¥": ("yen", "yen", "", ""),
        }
    )
    _SCALES = MappingProxyType({"k": "thousand", "m": "million", "b": "billion", "bn": "billion"})

    def count(self, value: int) -> str:
        return str(num2words(value)).replace(",", "")

    def ordinal(self, value: int) -> str:
        return str(num2words(value, to="ordinal")).replace(",", "")

    def year(self, written: str) -> str:
        return str(num2words(int(written), to="year"))

    def decade(self, written: str) -> str:
        said = self.year(written)
        return said[:-1] + "ies" if said.endswith("y") else said + "s"

    def percent(self, said: str) -> str:
        return f"{said} percent"

    def fraction(self, top: int, bottom: int) -> str:
        part = {2: "half", 4: "quarter"}.get(bottom) or self.ordinal(bottom)
        return f"{self.count(top)} {part}{'s' * (top > 1)}"

    def money(self, sign: str, amount: str, scale: str) -> str:
        one, many, one_small, many_small = self._CURRENCIES[sign]
        whole, _, cents = amount.partition(".")
        if scale or len(cents) not in (0, 2) or not one_small:
            return self.join(self.number(amount), self._SCALES.get(scale.lower(), scale), many)
        large = f"{self.number(whole or '0')} {one if whole == '1' else many}"
        if not cents.strip("0"):
            return large
        small = f"{self.count(int(cents))} {one_small if cents == '01' else many_small}"
        return f"{large} and {small}" if whole.strip("0") else small

    def date(self, year: str, month: int, day: int) -> str:
        return f"{calendar.month_name[month]} {self.ordinal(day)}, {self.year(year)}"

    def time(self, hour: int, minute: int) -> str:
        if not minute:
            return self.join(self.count(hour), "o'clock" if 1 <= hour <= 12 else "hundred")
        return self.join(self.count(hour), "oh" * (minute < 10), self.count(minute))


class Chinese(Language):
    space, full_stop, comma = "", "。", "，"
    signs = MappingProxyType(
        {"to": "到", "point": "点", "-": "负", "+": "加", "×": "乘以", "÷": "除以", "=": "等于"}
        | {"−": "减", "&": "和", "@": "艾特", ".": "点", "/": "斜杠", "%": "百分号"}
        | {"°": "度", "°C": "摄氏度", "°F": "华氏度"}
    )
    _CURRENCIES = MappingProxyType({"$": "美元", "€": "欧元", "£": "英镑", "¥": "元"})

    def count(self, value: int) -> str:
        return str(an2cn(value))

    def year(self, written: str) -> str:
        return self.digits(written)

    def percent(self, said: str) -> str:
        return f"百分之{said}"

    def fraction(self, top: int, bottom: int) -> str:
        return f"{self.count(bottom)}分之{self.count(top)}"

    def money(self, sign: str, amount: str, scale: str) -> str:
        return self.number(amount) + scale + self._CURRENCIES[sign]

    def date(self, year: str, month: int, day: int) -> str:
        return f"{self.year(year)}年{self.count(month)}月{self.count(day)}日"

    def time(self, hour: int, minute: int) -> str:
        minutes = f"{'零' * (minute < 10)}{self.count(minute)}分" if minute else ""
        return f"{'两' if hour == 2 else self.count(hour)}点{minutes}"


ENGLISH, CHINESE = English(), Chinese()
