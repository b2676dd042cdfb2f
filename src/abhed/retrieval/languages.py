"""What is known of each language: its files, its servers, and where its symbols are.

The queries are our own, since the grammars' `tags.scm` miss constants, aliases and C's calls, and
give a C function no body. `@name` goes with a capture that names the kind of symbol. `@call`,
`@base` and `@use` are mentions.
"""

import os

from msgspec import Struct


class Language(Struct, frozen=True):
    name: str
    """As the Language Server Protocol and the settings have it."""
    suffixes: str
    grammar: str
    """`module:function`."""
    servers: tuple[str, ...]
    """Commands, of which the first that the sandbox has is used."""
    query: str


def _named(**kinds: str) -> str:
    """Patterns for the nodes that have a `name` field."""
    return "".join(
        f"({node} name: (_) @name) @{kind}\n"
        for kind, nodes in kinds.items()
        for node in nodes.split()
    )


_PYTHON = (
    _named(function="function_definition", type="class_definition")
    + """
(module (expression_statement (assignment left: (identifier) @name) @value))
(class_definition body:
  (block (expression_statement (assignment left: (identifier) @name) @value)))
(call function: [(identifier) @call (attribute attribute: (_) @call)])
(decorator [(identifier) @call (attribute attribute: (_) @call)])
(class_definition superclasses: (argument_list
  [(identifier) @base (attribute attribute: (_) @base) (subscript value: (identifier) @base)]))
(type (identifier) @use)
"""
)
_SCRIPT = (
    _named(
        function="function_declaration generator_function_declaration function_expression "
        "method_definition",
        type="class_declaration class",
    )
    + """
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)])
  @function
(assignment_expression left: [(identifier) @name (member_expression property: (_) @name)]
  right: [(arrow_function) (function_expression)]) @function
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @function
(program (_ (variable_declarator name: (identifier) @name) @value))
(export_statement (_ (variable_declarator name: (identifier) @name) @value))
(call_expression function: [(identifier) @call (member_expression property: (_) @call)])
(new_expression constructor: [(identifier) @call (member_expression property: (_) @call)])
"""
)
_JSX = "(jsx_opening_element name: (identifier) @call)"
_JSX += "(jsx_self_closing_element name: (identifier) @call)"
_JAVASCRIPT = f"""{_SCRIPT}{_JSX}
(field_definition property: (_) @name value: (arrow_function)) @function
(class_heritage [(identifier) @base (member_expression property: (_) @base)])
"""
_TYPESCRIPT = (
    _SCRIPT
    + _named(
        prototype="function_signature method_signature abstract_method_signature",
        type="abstract_class_declaration interface_declaration type_alias_declaration "
        "enum_declaration",
        module="internal_module",
    )
    + """
(public_field_definition name: (_) @name value: (arrow_function)) @function
(extends_clause value: [(identifier) @base (member_expression property: (_) @base)])
(implements_clause [(type_identifier) @base (generic_type name: (_) @base)])
(extends_type_clause [(type_identifier) @base (generic_type name: (_) @base)])
(type_identifier) @use
"""
)
_GO = (
    _named(
        function="function_declaration",
        type="type_spec type_alias",
        prototype="method_elem",
        value="const_spec var_spec",
    )
    + """
(method_declaration receiver: (_ (_ type: (_) @owner)) name: (_) @name) @function
(call_expression function: [(identifier) @call (selector_expression field: (_) @call)])
(type_identifier) @use
"""
)
_RUST = (
    _named(
        function="function_item macro_definition",
        prototype="function_signature_item",
        type="struct_item enum_item union_item type_item trait_item",
        module="mod_item",
        value="const_item static_item enum_variant",
    )
    + """
(impl_item type: [(type_identifier) @name (generic_type type: (_) @name)]) @extension
(impl_item trait: [(type_identifier) @base (generic_type type: (_) @base)
  (scoped_type_identifier name: (_) @base)])
(call_expression function: [(identifier) @call (field_expression field: (_) @call)
  (scoped_identifier name: (_) @call) (generic_function function: (identifier) @call)])
(macro_invocation macro: (identifier) @call)
(token_tree (identifier) @call . (token_tree "("))
(type_identifier) @use
"""
)
_JAVA = (
    _named(
        function="method_declaration constructor_declaration",
        type="class_declaration interface_declaration enum_declaration record_declaration "
        "annotation_type_declaration",
        value="enum_constant",
    )
    + """
(field_declaration declarator: (_ name: (_) @name)) @value
(method_invocation name: (_) @call)
(object_creation_expression type: [(type_identifier) @call (generic_type (type_identifier) @call)])
(superclass [(type_identifier) @base (generic_type (type_identifier) @base)])
(type_list [(type_identifier) @base (generic_type (type_identifier) @base)])
(type_identifier) @use
"""
)
# A function's name lies at any depth of its declarator, so `symbols` looks for it and for the body.
_C = (
    _named(function="preproc_function_def", value="preproc_def enumerator")
    + """
(function_declarator declarator: (_) @name) @declarator
(struct_specifier name: (_) @name body: (_)) @type
(union_specifier name: (_) @name body: (_)) @type
(enum_specifier name: (_) @name body: (_)) @type
(type_definition declarator: (type_identifier) @name) @type
(translation_unit (declaration declarator: (init_declarator declarator: (identifier) @name)) @value)
(call_expression function: [(identifier) @call (field_expression field: (_) @call)])
(type_identifier) @use
"""
)
_CPP = (
    _C
    + _named(type="alias_declaration", module="namespace_definition")
    + """
(class_specifier name: (_) @name body: (_)) @type
(call_expression function: [(qualified_identifier) @call (template_function name: (_) @call)])
(new_expression type: (type_identifier) @call)
(base_class_clause [(type_identifier) @base (qualified_identifier) @base
  (template_type name: (_) @base)])
"""
)
_CSHARP = (
    _named(
        function="method_declaration constructor_declaration local_function_statement",
        type="class_declaration struct_declaration interface_declaration record_declaration "
        "enum_declaration delegate_declaration",
        value="property_declaration enum_member_declaration",
    )
    + """
(field_declaration (_ (variable_declarator name: (_) @name))) @value
(invocation_expression function: [(identifier) @call (generic_name (identifier) @call)
  (member_access_expression name: [(identifier) @call (generic_name (identifier) @call)])
  (conditional_access_expression (member_binding_expression name: (identifier) @call))])
(object_creation_expression type: [(identifier) @call (generic_name (identifier) @call)])
(base_list [(identifier) @base (generic_name (identifier) @base) (qualified_name name: (_) @base)])
"""
)
_RUBY = (
    _named(function="method singleton_method alias", type="class", module="module")
    + """
(assignment left: (constant) @name) @value
(call method: (identifier) @call)
(body_statement (identifier) @call)
(call receiver: (constant) @use)
(superclass [(constant) @base (scope_resolution name: (_) @base)])
"""
)

_TSSERVER = ("typescript-language-server --stdio", "vtsls --stdio")
_PYTHONS = ("ty server", "pyright-langserver --stdio", "basedpyright-langserver --stdio", "pylsp")
_CLANGD = ("clangd --background-index=false",)
LANGUAGES = (
    Language("python", ".py .pyi", "python:language", _PYTHONS, _PYTHON),
    Language("javascript", ".js .mjs .cjs .jsx", "javascript:language", _TSSERVER, _JAVASCRIPT),
    Language(
        "typescript", ".ts .mts .cts", "typescript:language_typescript", _TSSERVER, _TYPESCRIPT
    ),
    Language("typescriptreact", ".tsx", "typescript:language_tsx", _TSSERVER, _TYPESCRIPT + _JSX),
    Language("go", ".go", "go:language", ("gopls",), _GO),
    Language("rust", ".rs", "rust:language", ("rust-analyzer",), _RUST),
    Language("java", ".java", "java:language", ("jdtls",), _JAVA),
    Language("c", ".c", "c:language", _CLANGD, _C),
    Language("cpp", ".h .cc .cpp .cxx .hh .hpp .hxx .cu .cuh", "cpp:language", _CLANGD, _CPP),
    Language("csharp", ".cs", "c_sharp:language", ("csharp-ls",), _CSHARP),
    Language("ruby", ".rb .rake", "ruby:language", ("ruby-lsp", "solargraph stdio"), _RUBY),
)
_BY_SUFFIX = {suffix: each for each in LANGUAGES for suffix in each.suffixes.split()}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())
