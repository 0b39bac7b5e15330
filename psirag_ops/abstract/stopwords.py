"""The words that say nothing about a text's subject, in the language that the text seems to be in."""

from collections import Counter, defaultdict
from functools import cache
from itertools import chain

import regex
import stopwordsiso

# The published English list has words like "system" and "research", and none of the fillers of speech.
_ENGLISH = """a able about above according across actually after again against ago ah all almost alone along
    already alright also although always am among an and another any anybody anyone anything anyway are around
    as ask asked at away back based basically be became because become becomes been before began behind being
    below best better between beyond big bit born both but by called came can cannot cause certain certainly
    come comes coming could course currently definitely did different do does doing done down due during each
    eh either else enough especially etc even ever every everybody everyone everything exactly far few fine
    first five following for former four from further gave get gets getting give given gives go goes going
    gone gonna good got gotta great guess had has have having he hello her here hers herself hi him himself
    his hm hmm how however huh i if in include included includes including indeed instead into is it its
    itself just keep kind kinda knew know known last late later least less let like likely little look looked
    looking looks lot lots made main make makes making many may maybe me mean means might mm mm-hmm more most
    mostly much must my myself named near need needed needs neither never new next nice no nobody none nor not
    nothing now obviously of off often oh ok okay on once one ones only onto or other others otherwise our
    ours out over own part particular particularly per perhaps please point possible pretty probably put quite
    rather really right said same saw say saying says second see seem seems seen several shall she should
    since so some somebody someone something sometimes somewhere sorry sort sorta still stuff such sure take
    taken takes taking talk talking tell than thank thanks that the their theirs them themselves then there
    therefore these they thing things think thinking third this those though thought three through throughout
    thus time to today together too took toward towards try trying two uh uh-huh um under unless until up upon
    us use used uses using usually various very via wanna want wanted wants was way we well went were what
    whatever when where whereas whether which while who whole whom whose why will with within without would
    yeah year years yep yes yet you your yours yourself ain't aren't can't couldn't didn't doesn't don't
    hadn't hasn't haven't isn't shouldn't wasn't weren't won't wouldn't
    refer refers written held starring
    january february march april june july august september october november december"""
_KANA = regex.compile(r"\p{Hiragana}")
_SAMPLE = 600  # characters


@cache
def stop_words(language: str) -> frozenset[str]:
    return frozenset(_ENGLISH.split() if language == "en" else stopwordsiso.stopwords(language))


def language_of(text: str) -> str:
    """The language with the most distinct stop words in the start of `text`; English unless that is clear."""
    sample = text[:_SAMPLE]
    if not sample.isascii() and _KANA.search(sample):
        return "ja"
    languages = _languages_by_word()
    found = languages.keys() & sample.split()
    if len(found - stop_words("en")) < 2:
        return "en"
    votes = Counter(chain.from_iterable(map(languages.__getitem__, found)))
    most, language = max(((count, language) for language, count in votes.items()), default=(0, "en"))
    return language if most > votes["en"] + 1 else "en"


@cache
def _languages_by_word() -> dict[str, list[str]]:
    languages = defaultdict(list)
    for language in stopwordsiso.langs():
        for word in stop_words(language):
            if word.isalpha():
                languages[word].append(language)
    return dict(languages)
