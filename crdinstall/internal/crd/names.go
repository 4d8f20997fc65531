package crd

// Names are what a CRD claims within its group.
type Names struct {
	Plural, Singular, Kind, ListKind string
	Short                            []string
}

// Claim is a name that only one CRD of a group can hold. Kinds and resources do
// not compete.
type Claim struct {
	Name   string
	IsKind bool
}

// Claims returns the names that are set, the kinds first.
func (n Names) Claims() []Claim {
	var claims []Claim
	for i, name := range append([]string{n.Kind, n.ListKind, n.Plural, n.Singular}, n.Short...) {
		if name != "" {
			claims = append(claims, Claim{name, i < 2})
		}
	}
	return claims
}
