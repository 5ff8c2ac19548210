// Package layout tests the repository itself: which folder may import which, the style rules that no linter has, and that
// the manual cites only code and tests that exist.
package layout
