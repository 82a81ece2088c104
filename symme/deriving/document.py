"""A mathematical document, written once and rendered as Markdown or LaTeX."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import sympy

from symme.symbolic.notation import Label, latex

_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage{amsmath,amssymb,graphicx}
\sloppy
\usepackage[margin=25mm]{geometry}
\providecommand{\lt}{<}
\providecommand{\gt}{>}
% A display that is wider than the page shrinks to fit.
\newsavebox{\formula}
\newcommand{\fitted}[1]{\sbox{\formula}{$\displaystyle #1$}%
  \ifdim\wd\formula>0.92\linewidth\resizebox{0.92\linewidth}{!}{\usebox{\formula}}%
  \else\usebox{\formula}\fi}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\begin{document}"""
_LINE_WIDTH = 60
"""The characters of mathematics that fit on a line, with room for the equation's number."""
_LATEX_TEXT = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "…": r"\dots{}",
}


@dataclass(frozen=True)
class Sentence:
    """Plain text in which each {} stands for one of `parts`: mathematics, or more text."""

    template: str
    parts: tuple[str | sympy.Basic, ...] = ()

    def render(self, text: Callable[[str], str], math: Callable[[sympy.Basic], str]) -> str:
        first, *others = self.template.split("{}") if self.parts else [self.template]
        shown = (text(part) if isinstance(part, str) else math(part) for part in self.parts)
        return text(first) + "".join(a + text(b) for a, b in zip(shown, others, strict=True))

    def __str__(self) -> str:
        return self.render(str, str)


def joined(sentences: Iterable[Sentence]) -> Sentence:
    """The sentences as one paragraph, with none said twice."""
    distinct = list(dict.fromkeys(sentences))
    parts = tuple(part for sentence in distinct for part in sentence.parts)
    return Sentence(" ".join(sentence.template for sentence in distinct), parts)


def said(template: str, *parts: str | sympy.Basic) -> Sentence:
    return Sentence(template, parts)


@dataclass(frozen=True)
class Step:
    """A title, an explanation (`str` gives plain text), and equations as SymPy objects."""

    title: str
    explanation: Sentence
    equations: tuple[sympy.Eq, ...] = ()

    def write(self, document: "Document") -> None:
        document.text(self.explanation.template, *self.explanation.parts)
        document.listed(*self.equations)


@dataclass(frozen=True)
class _Paragraph:
    level: int
    """That of a heading, or 0 for running text."""
    sentence: Sentence


class Document:
    """Headings, sentences and displayed mathematics. Each method returns the document.

    An equality is displayed in one of two ways. `computed` names something that SymPy returned;
    `checked` shows sides that were written separately, and raises unless SymPy proves them equal.
    """

    def __init__(self, title: str) -> None:
        self._blocks: list[_Paragraph | tuple[sympy.Basic, ...]] = [_Paragraph(1, Sentence(title))]

    def heading(self, title: str, level: int = 2) -> Self:
        self._blocks.append(_Paragraph(level, Sentence(title)))
        return self

    def text(self, template: str, *parts: str | sympy.Basic) -> Self:
        """Add a paragraph. All its text is escaped; SymPy objects among `parts` are typeset."""
        self._blocks.append(_Paragraph(0, Sentence(template, parts)))
        return self

    def computed(self, *sides: sympy.Basic) -> Self:
        """Display a name and the value that SymPy computed for it, or a single relation."""
        self._blocks.append(sides)
        return self

    def listed(self, *equations: sympy.Basic) -> Self:
        """Display the equations in order, with short ones side by side."""
        lines: list[str] = []
        for shown in map(latex, equations):
            if lines and _width(lines[-1] + shown) <= _LINE_WIDTH:
                lines[-1] += rf", \qquad {shown}"
            else:
                lines.append(shown)
        self._blocks += [(Label(line),) for line in lines]
        return self

    def checked(
        self,
        *sides: sympy.Basic,
        name: sympy.Basic = None,
        by: Callable[[sympy.Basic], sympy.Basic] = sympy.simplify,
    ) -> Self:
        """Display a chain of equalities, once `by` has reduced each difference to zero."""
        if len(sides) < 2:
            raise ValueError("An equality has at least two sides.")
        for left, right in itertools.pairwise(sides):
            gap = by(left - right)
            if any(entry != 0 for entry in (gap if gap.is_Matrix else [gap])):
                raise ArithmeticError(f"SymPy does not confirm that {left} = {right}.")
        return self.computed(*([] if name is None else [name]), *sides)

    def to_markdown(self) -> str:
        """Markdown for GitHub, whose math fences and backticks keep its own escapes out."""
        return self._markdown("$`{}`$", "```math\n{}\n```")

    def _repr_markdown_(self) -> str:
        return self._markdown("${}$", "$$\n{}\n$$")

    def to_latex(self) -> str:
        """A whole document for pdflatex."""
        commands = {0: "%s", 1: r"\begin{center}\Large\bfseries %s\end{center}"}
        commands |= {2: r"\section*{%s}", 3: r"\subsection*{%s}"}
        lines = [_PREAMBLE]
        for block in self._blocks:
            if isinstance(block, tuple):
                lines.append(rf"\begin{{equation}}\fitted{{{_chain(block)}}}\end{{equation}}")
            else:
                text = block.sentence.render(_escape_latex, lambda part: f"${latex(part)}$")
                lines.append("\n" + commands[block.level] % text)
        return "\n".join([*lines, r"\end{document}", ""])

    def _markdown(self, inline: str, display: str) -> str:
        paragraphs = []
        for block in self._blocks:
            if isinstance(block, tuple):
                paragraphs.append(display.format(_chain(block)))
            else:
                text = block.sentence.render(
                    _escape_markdown, lambda part: inline.format(latex(part))
                )
                paragraphs.append(f"{'#' * block.level} {text}".strip())
        return "\n\n".join(paragraphs) + "\n"


def _width(formula: str) -> int:
    """Roughly how many characters the LaTeX shows."""
    visible = re.sub(r"\\(left|right|frac|math[a-z]+)", "", formula).replace(r"\qquad", "....")
    return len(re.sub(r"[{}^_ ]", "", re.sub(r"\\[A-Za-z]+", ".", visible)))


def _chain(sides: tuple[sympy.Basic, ...]) -> str:
    return " = ".join(map(latex, sides))


def _escape_markdown(text: str) -> str:
    # A backslash does not stop GitHub from starting mathematics at a dollar sign; a span does.
    escaped = re.sub(r"[\\`*_\[\]<>#|~&]", r"\\\g<0>", re.sub(r"\s+", " ", text))
    return escaped.replace("$", "<span>$</span>")


def _escape_latex(text: str) -> str:
    """pdflatex stops at a character that it has no glyph for, so those become their code points."""
    return "".join(
        _LATEX_TEXT.get(c, c if " " <= c <= "~" else _code(c)) for c in re.sub(r"\s+", " ", text)
    )


def _code(character: str) -> str:
    return f"[U+{ord(character):04X}]"
