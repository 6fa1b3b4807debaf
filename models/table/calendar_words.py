"""The names of months and weekdays in the main European languages."""

import unicodedata
from collections import defaultdict

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar/jänner februar märz/maerz/mrz april mai juni juli august september oktober november "
    "dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart/mrt april mei juni juli augustus september oktober november december",
    "januari februari marts april maj juni juli augusti september oktober november desember",
    "styczeń/stycznia luty/lutego marzec/marca kwiecień/kwietnia maja czerwiec/czerwca "
    "lipiec/lipca sierpień/sierpnia wrzesień/września października listopada grudzień/grudnia",
    "январь/января февраль/февраля марта апрель/апреля май/мая июнь/июня июль/июля августа "
    "сентябрь/сентября октябрь/октября ноябрь/ноября декабрь/декабря",
)
_WEEKDAY_NAMES = (
    "monday tuesday wednesday thursday friday saturday sunday "
    "montag dienstag mittwoch donnerstag freitag samstag sonntag "
    "lundi mardi mercredi jeudi vendredi samedi dimanche "
    "lunes martes miércoles jueves viernes sábado domingo "
    "lunedì martedì mercoledì giovedì venerdì sabato domenica "
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag "
    "måndag mandag tisdag tirsdag onsdag torsdag fredag lördag lørdag söndag søndag"
)


def _forms(name: str, shortest: int) -> set[str]:
    """A name and its abbreviations, with and without accents."""
    letters = unicodedata.normalize("NFD", name)
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return {word[:end] for word in (name, bare) for end in range(shortest, len(word) + 1)}


def _months() -> dict[str, int]:
    meanings = defaultdict(set)
    for language in _MONTH_NAMES:
        for month, names in enumerate(language.split(), 1):
            for name in names.split("/"):
                for form in _forms(name, 3):
                    meanings[form].add(month)
    return {form: min(months) for form, months in meanings.items() if len(months) == 1}


MONTHS = _months()
"""From lower-case words to 1 to 12. A form such as "jui", which fits two months, is left out."""
WEEKDAYS = frozenset(form for name in _WEEKDAY_NAMES.split() for form in _forms(name, 2))
