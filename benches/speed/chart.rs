//! The races as horizontal bars.

use crate::report::Standings;

const LINE: usize = 22;
const LABELS: usize = 210;
const LONGEST_BAR: f64 = 420.0;

pub fn draw(races: &[Standings]) -> String {
    let fastest = races.iter().flat_map(|race| &race.1).map(|(_, rate)| *rate).fold(0.0, f64::max);
    let (mut shapes, mut y) = (String::new(), 0);
    for Standings(title, readers) in races {
        y += LINE + 8;
        shapes +=
            &format!("<text x='12' y='{y}' font-weight='bold'>{title}, rows per second</text>\n");
        for (name, rate) in readers {
            y += LINE;
            let (width, top) = (rate / fastest * LONGEST_BAR, y - 13);
            let colour = if name.starts_with("walfeed") { "#1f6feb" } else { "#8c959f" };
            let (after, thousands) = (LABELS as f64 + width + 6.0, rate / 1000.0);
            shapes += &format!(
                "<text x='12' y='{y}'>{name}</text>\
                 <rect x='{LABELS}' y='{top}' width='{width:.0}' height='16' fill='{colour}'/>\
                 <text x='{after:.0}' y='{y}'>{thousands:.0}k</text>\n"
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + LINE
    )
}
