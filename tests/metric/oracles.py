"""Evaluators of both languages that share nothing with the engine."""
import ast
import math
import re

TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?(?![\w.@]))"
                   r"|(?P<name>#?(?:[\w.:@?]|\\[-,=])+)|(?P<symbol>\S)")
WORDS = {"if", "else", "min", "max", "d_ratio", "has_event", "source_count", "strcmp_cpuid_str"}
# Python's parser does the parsing. Its << and >> bind as perf's < and > do.
BINARY = {
    ast.Add: lambda a, b: a + b, ast.Sub: lambda a, b: a - b, ast.Mult: lambda a, b: a * b,
    ast.Div: lambda a, b: a / b if b else math.nan,
    ast.Mod: lambda a, b: math.fmod(int(a), int(b)) if int(b) else math.nan,
    ast.LShift: lambda a, b: math.nan if math.isnan(a + b) else float(a < b),
    ast.RShift: lambda a, b: math.nan if math.isnan(a + b) else float(a > b),
    ast.BitAnd: lambda a, b: float(bool(a) and bool(b)),
    ast.BitOr: lambda a, b: float(bool(a) or bool(b)),
    ast.BitXor: lambda a, b: float(bool(a) != bool(b)),
    "min": lambda a, b: a if a < b else b, "max": lambda a, b: a if a > b else b,
    "d_ratio": lambda a, b: a / b if b else 0.0,
}


def parse_perf(text):
    def translate(token):
        if token["name"] and token["name"] not in WORDS:
            return repr(token["name"].replace("\\", "").replace("@", "/"))
        return {"<": "<<", ">": ">>"}.get(token[0], token[0])
    return ast.parse(TOKEN.sub(translate, text).strip(), mode="eval").body


def evaluate_perf(node, lookup):
    def walk(node):
        if isinstance(node, ast.Constant):
            return lookup(node.value) if isinstance(node.value, str) else float(node.value)
        if isinstance(node, ast.UnaryOp):
            return -walk(node.operand)
        if isinstance(node, ast.IfExp):
            return walk(node.body if walk(node.test) else node.orelse)
        if isinstance(node, ast.BinOp):
            return BINARY[type(node.op)](walk(node.left), walk(node.right))
        if node.func.id in BINARY:
            return BINARY[node.func.id](*map(walk, node.args))
        return lookup(node.args[0].value, node.func.id)
    return walk(node)


def read_gpa(text):
    """Yields the name, description, labels, counters and equation of each block."""
    fields, labels, counters = {}, [], []
    for line in map(str.strip, text.splitlines()):
        key, sign, value = line.partition("=")
        if not line or line[0] == "#":
            continue
        if key.lower() == "eqn":
            yield fields["name"], fields["desc"].split("#", 2)[2], labels, counters, value
            labels, counters = [], []
        elif sign:
            fields[key.lower()] = value
        elif line[0] == "[":
            labels.append(line[1:-1])
        else:
            pattern, first, last = re.fullmatch(r"(.*?)(?:\[(\d+)\.\.(\d+)\])?", line).groups("0")
            counters += [(pattern, pattern.replace("*", str(instance)))
                         for instance in range(int(first), int(last) + 1)]


def evaluate_gpa(equation, counters, counts, constants):
    stack = []

    def pop(count):
        return [stack.pop() for _ in range(count)][::-1]

    divide = BINARY["d_ratio"]
    pairwise = {"+": BINARY[ast.Add], "-": BINARY[ast.Sub], "*": BINARY[ast.Mult], "/": divide,
                "vecsum": BINARY[ast.Add], "vecsub": BINARY[ast.Sub], "vecdiv": divide}
    folds = {"sum": sum, "min": min, "max": max, "avg": lambda values: sum(values) / len(values)}
    for token in re.findall(r"[^, ]+", equation.lower()):
        word, width = re.fullmatch(r"(.*?)(\d*)", token).groups()
        width = int(width or 2)
        if token[0] == "(":
            stack.append(float(token[1:-1]))
        elif token[0].isdigit():
            ends = [int(end) for end in token.split("..")]
            stack += [counts[name] for _, name in counters[ends[0]:ends[-1] + 1]]
        elif token in constants:
            stack.append(constants[token])
        elif word in pairwise:
            width = width if word.startswith("vec") else 1
            right, left = pop(width), pop(width)
            stack += map(pairwise[word], left, right)
        elif word in folds:
            stack.append(folds[word](pop(width)))
        elif word == "ifnotzero":
            otherwise, then, condition = pop(3)
            stack.append(then if condition else otherwise)
        elif word == "comparemax":
            conditions, values = pop(width), pop(width)
            stack.append(max((v for v, c in zip(values, conditions) if c), default=0))
        elif word == "scalardiv":
            *values, scalar = pop(width + 1)
            stack += [divide(value, scalar) for value in values]
        elif word in ("scalarmul", "scalarsub"):
            scalar, *values = pop(width + 1)
            stack += [scalar * v if word == "scalarmul" else max(scalar - v, 0) for v in values]
        else:
            stack += [counts[name] for pattern, name in counters if pattern.lower() == token]
    [result] = stack
    return result
