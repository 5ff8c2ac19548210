package apitypes

// A Remark is one thing that is true of some subjects.
type Remark struct {
	Text     string   `json:"text"`
	Subjects []string `json:"subjects,omitempty"`
}
