package volume

// WrittenOptions splits the entries of mountOptions into single options, as Parse reads them, and adds no default.
// A flag that is turned off has the value "false".
func WrittenOptions(entries []string) (Options, error) {
	p := &parser{volume: &Volume{}}
	for _, entry := range entries {
		if err := p.readEntry(entry); err != nil {
			return nil, err
		}
	}
	return p.options, nil
}
