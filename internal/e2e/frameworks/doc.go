// Package frameworks runs small applications in Django, ActiveRecord and Sequelize, and their own migrate commands, through a
// gateway and on a plain twin. Its tests need the build tag "full".
package frameworks
