module github.com/weir/weir

go 1.26
