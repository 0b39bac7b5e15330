"""Texts of several kinds and scripts, on which a converted encoder must agree with the original."""

_ENGLISH = [
    "Who approved the budget for the new warehouse?",
    "how do i reset a forgotten password",
    "The relief valve opens at 17 bar. Replace its seal every 2,000 hours, or sooner if it weeps.",
    "Revenue rose 4.2% to $318.5 million in the third quarter, while operating costs were flat.",
    "Either party may end this agreement with ninety (90) days' written notice, subject to clause 14.3(b).",
    "Patients given 20 mg daily had fewer relapses than those on placebo (p = 0.03).",
    "def retry(call, times=3):\n    for attempt in range(times):\n        return call()",
    "| part | supplier | price |\n| X-200 | Velmora | 12.50 |\n| K-7 | Orrin & Sons | 3.10 |",
    " The river freezes in December, and the ferry does not run again until the ice breaks up in April.\n",
    "She composed two operas and a requiem before she moved to Lisbon, where she taught for thirty years.",
]
_OTHERS = [
    "Die Lieferung verzögert sich um zwei Wochen, weil das Werk in Görlitz stillsteht.",
    "Сотрудник имеет право на двадцать восемь дней оплачиваемого отпуска.",
    "公司去年在上海开设了第三家工厂，主要生产电池。",
    "يجب تقديم الطلب قبل نهاية الشهر.",
]
# The last is long enough to span several blocks of sliding attention.
PROBES = [*_ENGLISH, *_OTHERS, "\n".join(_ENGLISH + _ENGLISH[2:6])]
