"""The names of the months, in English and in the languages that agencies publish in."""

from collections.abc import Iterable
from functools import cache

from citycast.core.errors import CitycastError, listing

WORD = "[^\x00-@\\[-`{-\x7f]+"
"""Letters of any script, in a pattern that both Python and Arrow take."""
ENGLISH = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_LANGUAGES = "bg ca cs cy da de el es et eu fi fr ga gl hr hu id is it lt lv ms nb nl pl pt ro ru sk sl sr sv tr uk"

type _Names = list[tuple[str, int]]


def month_numbers(words: Iterable[str]) -> dict[str, int]:
    """The month that each word names, in the language that knows most of them. A word that is no month is left out."""
    words = set(words)
    english = _numbers(words, [(name, number) for number, name in enumerate(ENGLISH, 1)])
    if len(english) == len(words):
        return english
    each = [english, *(_numbers(words, names) for names in _languages())]
    best, *rivals = (found for found in each if len(found) == max(map(len, each)))
    if unclear := [word for word in best if any(rival.get(word, best[word]) != best[word] for rival in rivals)]:
        raise CitycastError(
            f"{listing(unclear)} names different months in different languages. Write the months as numbers."
        )
    return best


def _numbers(words: set[str], names: _Names) -> dict[str, int]:
    """A word may be cut short, down to three letters, as long as it stands for one month."""
    meant = {
        word: {
            number
            for name, number in names
            if name == word.casefold() or (word[2:] and name.startswith(word.casefold()))
        }
        for word in words
    }
    return {word: numbers.pop() for word, numbers in meant.items() if len(numbers) == 1}


@cache
def _languages() -> list[_Names]:
    from babel.dates import get_month_names

    def names(language: str) -> _Names:
        forms = (
            get_month_names(width, context, language)
            for width in ("wide", "abbreviated")
            for context in ("format", "stand-alone")
        )
        found = [(name.casefold().split()[-1].strip("."), number) for form in forms for number, name in form.items()]
        return [*found, ("mrz", 3)] if language == "de" else found  # as Windows has it

    return list(map(names, _LANGUAGES.split()))
