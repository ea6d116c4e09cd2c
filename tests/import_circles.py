"""Fails if modules of acpmux import each other in a circle at run time. `make lint` runs it.

An import inside a function counts, and one under TYPE_CHECKING does not. import-linter's own contract for circles takes
each sub-package as one node, and can ignore TYPE_CHECKING only for all contracts at once.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp


def main():
    graph = grimp.build_graph("acpmux", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        sys.exit("These modules import each other in a circle: " + " -> ".join(reversed(error.args[1])))


if __name__ == "__main__":
    main()
