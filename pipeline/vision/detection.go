package vision

// Detection is one object found in a picture.
type Detection struct {
	// Label is the name of the class. The steps of an ensemble know only ClassID, and leave it empty.
	Label   string  `json:"label"`
	ClassID int     `json:"class_id"`
	Score   float32 `json:"score"`
	// Box is x1, y1, x2, y2 in pixels.
	Box [4]float32 `json:"box"`
	// Track is the object's identity from frame to frame, or 0 if it is not tracked.
	Track uint64 `json:"track,omitempty"`
}
