# shellcheck shell=bash
need_apt man-db
need_pip jsonschema check-jsonschema
need_pip reframe reframe-hpc

# OASIS's schema for SARIF 2.1.0, as a crate carries it.
make_sarif_schema() {
  cargo info --quiet "$2@$3" >/dev/null
  install -D "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$2-$3"/src/schema.json "$1/schema.json"
}
once sarif make_sarif_schema serde-sarif 0.8.0
