package views

import (
	"fmt"
	"slices"
	"strings"
)

// Charts are drawn in a box of these units, and stretched to fit.
const (
	chartWidth  = 1000
	chartHeight = 100
	maxBars     = 250
)

// bar stands for one shard or, where there are too many to draw, for the largest of several.
type bar struct {
	x, y, width, height float64
	label               string
}

func bars(values []int64, format func(int64) string) []bar {
	each := (len(values) + maxBars - 1) / maxBars
	top, step := max(1, slices.Max(values)), chartWidth*float64(each)/float64(len(values))
	var drawn []bar
	for run := range slices.Chunk(values, each) {
		largest := slices.Max(run)
		height := max(1, chartHeight*float64(largest)/float64(top))
		drawn = append(drawn, bar{
			x: step * (float64(len(drawn)) + 0.08), y: chartHeight - height, width: step * 0.84, height: height,
			label: fmt.Sprintf("shard %d: %s", len(drawn)*each+slices.Index(run, largest), format(largest)),
		})
	}
	return drawn
}

// skew says how the largest value compares with the mean.
func skew(values []int64, format func(int64) string) string {
	var total int64
	for _, value := range values {
		total += value
	}
	if total == 0 {
		return "all empty"
	}
	largest := slices.Max(values)
	return fmt.Sprintf("%s to %s; the largest is %.1f times the mean",
		format(slices.Min(values)), format(largest), float64(largest)*float64(len(values))/float64(total))
}

// linePoints returns the points of an SVG polyline. It needs at least two values.
func linePoints(values []int64) string {
	top := max(1, slices.Max(values))
	var points strings.Builder
	for i, value := range values {
		fmt.Fprintf(&points, "%d,%.1f ", i*chartWidth/(len(values)-1), chartHeight*(1-0.96*float64(value)/float64(top))-1)
	}
	return points.String()
}

func units(length float64) string { return fmt.Sprintf("%.2f", length) }
