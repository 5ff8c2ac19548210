package route

// TypeNames lists the types of exchange.
func TypeNames() (names []string) {
	for _, t := range types[struct{}]() {
		names = append(names, t.Name)
	}
	return names
}
