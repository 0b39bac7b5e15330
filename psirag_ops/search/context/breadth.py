"""Tells from its wording whether a question wants a fact, an overview of a subject, or one of everything."""

from enum import Enum

import regex

from psirag_ops.text.terms import STOP_WORDS, fold

_OVERVIEWED = r"""(?:theme|topic|subject|point|idea|issue|finding|conclusion|decision|outcome|problem|concern
    |argument|lesson|result|thread|discussion|risk)s?"""
# The patterns match folded text: lower case, without accents. What they do not take up is the subject.
_ASKS_FOR_OVERVIEW = regex.compile(
    rf"""\b(?:summar\w+|sum\ up|overview|recap|synopsis|gist|outline|tl;?dr|big\ picture|high.level|overall
      |themes|topics|takeaways|highlights|trends
      |(?:main|key|major|common|recurring|central|general|important|final)(?=(?:\ \w+)?\ {_OVERVIEWED}\b)
      |what(?=.s\ |\ (?:is|was|are|were)\ )(?=(?:\W\w+){{2,5}}\ about\W*$
        |\W\w+\ the\ (?:conclus|decis)ions?\b)
      |what(?=\ (?:was|were|is|are|got)\ (?:discussed|covered|decided))
      |what(?=\ (?:do|does|did)(?:\ \w+){{1,3}}\ (?:cover|discuss|talk\ about)\b)
      |resum(?:a|o|ir|en|ez|er)|sumari\w+|sinte(?:se|sis|tiz\w+)|visao\ geral|vision\ general|panorama|temas
      |assuntos|synthese|apercu|sujets|riassu\w+|zusammen(?:fass\w+|(?=\W*$))|uberblick|\w*themen
      |samenvat\w+|обзор|резюмир\w+|темы)\b
      |总结|總結|概括|概述|综述|概要|摘要|主题|主題(?!歌)|主要内容|要点|要約|まとめ|テーマ|요약""",
    regex.VERBOSE,
)
# A question about one numbered thing or one file, like "What is PEP 632 about?"
_LOOKS_UP = regex.compile(r"\W*what(?:.s| is| was) .{0,60}(?:\d|\w\.[a-z]{2,5})\S* about\W*")
_NAMES_NO_SUBJECT = regex.compile(
    rf"""\b(?:{_OVERVIEWED}|all|whole|entire|every\w*|full|main|key|major|general|important|brief\w*|short
      |quick\w*|please|give|write|provide|tell|list|show|describe|can|us|across|here|made|up|most|some|s
      |cover(?:ed)?|raised|mentioned|decided|talk(?:ed)?|discuss\w*|meetings?|documents?|docs|reports?|files?
      |corpus|collection|texts?|papers?|articles?|book|conversations?|transcripts?|calls?|notes|contents?
      |material|sessions?|index|team|group|committee
      |[oae]s?|um|uma|un|una|une|d[eoau]s?|del|el|l[aeo]s?|[dn]?es[st][aeo]s?|ces?|cette|tod[ao]s?|tudo|tout\w*
      |qua(?:l|is)|cual(?:es)?|quel\w*|sao|son|sont|faca|por|favor|principa\w+|document\w+|relatorios?|informes?
      |rapports?|reuni\w+|fasse|was|sind|die|der|das|dies\w+|dokument\w+|bericht\w*|wichtigsten)\b
      |请|請|一下|这些|這些|这个|这次|整个|所有|全部|全体|主要|哪些|什么|[的是有主何]|文[档件章書]|报告|報告書?|资料|資料
      |会[议議]|内容|\p{{Hiragana}}""",
    regex.VERBOSE,
)


class Breadth(Enum):
    FACT = "fact"
    SUBJECT = "subject"
    WHOLE = "whole"


def breadth_of(question: str) -> Breadth:
    rest, cues = _ASKS_FOR_OVERVIEW.subn(" ", fold(question))
    if not cues or _LOOKS_UP.fullmatch(fold(question)):
        return Breadth.FACT
    subject = set(regex.findall(r"\w+", _NAMES_NO_SUBJECT.sub(" ", rest))) - STOP_WORDS
    return Breadth.SUBJECT if subject else Breadth.WHOLE
