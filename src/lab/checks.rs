//! Runs steps on a guest: gives the input, and waits for each expectation.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::guest::{Guest, Rest};
use super::observation::CheckResult;
use super::watch::{Look, Patience, Watch};
use crate::check::{self, CpuFact, Mouse, Rgb, Step, Styled};
use crate::screen::{self, TextScreen};
use crate::vm::MouseEvent;
use crate::vm::state::{Activity, TrapKind};
use crate::{keys, text};

/// A palette has 6 bits a channel, and machines widen them differently.
const COLOR_TOLERANCE: u8 = 8;
/// A ping is sent again after this much guest time.
const PING_INTERVAL: Duration = Duration::from_millis(500);
/// A busy guest runs up to this many times slower than its own clock, on a loaded host.
const SLOWEST_GUEST: u32 = 60;

/// `Ok`, or what was found instead.
type Holds = std::result::Result<(), String>;

impl Guest<'_> {
    /// Stops at the first expectation that fails. With `finally`, the guest then comes to rest, unless the steps end in a wait.
    pub(super) fn run_steps(&mut self, steps: &[Step], finally: Option<Patience>) -> Result<Vec<CheckResult>> {
        let mut results = Vec::new();
        // Whether the guest has visibly got somewhere since its boot or the last input.
        let mut has_answered = self.session.takes_input;
        for step in steps {
            if step.moves_the_guest_on() && !matches!(step, Step::WaitMs(_)) {
                self.prepare_for_input(has_answered)?;
            } else if matches!(step, Step::ExpectNoText(_)) && !has_answered {
                self.settle(Patience::Glance)?;
            }
            self.session.got_network_step |= step.uses_network();
            let holds = self.run_step(step)?;
            has_answered = step.is_expectation() || matches!(step, Step::WaitMs(_));
            if step.is_expectation() || holds.is_err() {
                results.push(CheckResult {
                    step: step.to_string(),
                    passed: holds.is_ok(),
                    detail: holds.clone().err().unwrap_or_default(),
                });
            }
            if holds.is_err() {
                return Ok(results);
            }
        }
        if let Some(patience) = finally.filter(|_| !matches!(steps.last(), Some(Step::WaitMs(_)))) {
            self.settle(patience)?;
        }
        Ok(results)
    }

    /// A byte that arrives before the kernel has set up the PIC blocks the keyboard for good.
    fn prepare_for_input(&mut self, has_answered: bool) -> Result<()> {
        const REST_OF_SET_UP: Duration = Duration::from_millis(20);
        if !self.session.takes_input && !has_answered {
            self.settle(Patience::Glance)?;
        } else if !self.session.takes_input && self.session.activity == Activity::Running {
            self.advance(REST_OF_SET_UP, Instant::now() + self.timeout)?;
        }
        (self.session.takes_input, self.session.rest) = (true, Rest::Unknown);
        Ok(())
    }

    fn run_step(&mut self, step: &Step) -> Result<Holds> {
        match step {
            Step::Keys(typed) => {
                self.session.got_keys = true;
                self.machine.type_keys(&keys::parse(typed)?)?;
            }
            Step::Mouse(mouse) => {
                self.session.got_mouse = true;
                mouse_events(mouse).try_for_each(|event| self.machine.mouse(event))?;
            }
            Step::Serial(sent) => self.machine.send_serial(sent.as_bytes())?,
            Step::Udp { port, text } => self.transmit(|peer, now| peer.send_udp(*port, text.as_bytes(), now))?,
            Step::WaitMs(span) => return self.wait(Duration::from_millis(*span)),
            _ => return self.expect(step),
        }
        Ok(Ok(()))
    }

    fn wait(&mut self, span: Duration) -> Result<Holds> {
        let (start, deadline) = (
            self.machine.guest_time(),
            Instant::now() + self.timeout.max(span * SLOWEST_GUEST).min(self.timeout * SLOWEST_GUEST),
        );
        self.advance(span, deadline)?;
        self.session.rest = Rest::Unknown;
        let passed = self.machine.guest_time() - start;
        Ok(if passed >= span || self.is_over() || Instant::now() < deadline {
            Ok(())
        } else {
            Err(format!("only {} ms had passed at the time limit", passed.as_millis()))
        })
    }

    fn expect(&mut self, step: &Step) -> Result<Holds> {
        if let Some(why) = step.why_hopeless() {
            self.settle(Patience::Glance)?;
            return Ok(Err(why));
        }
        let pattern = match step {
            Step::ExpectRegex(pattern) | Step::ExpectPacket(pattern) => Some(check::regex(pattern)?),
            _ => None,
        };
        let (mut watch, mut next_ping) = (Watch::new(self)?, Duration::ZERO);
        loop {
            if let Step::Ping(address) = step
                && self.machine.guest_time() >= next_ping
            {
                self.transmit(|peer, now| peer.ping(*address, now))?;
                next_ping = self.machine.guest_time() + PING_INTERVAL;
            }
            let holds = self.test(step, pattern.as_ref(), &watch.look)?;
            if holds.is_ok() || !watch.advance(self)? {
                return Ok(holds);
            }
        }
    }

    fn test(&mut self, step: &Step, pattern: Option<&regex::Regex>, look: &Look) -> Result<Holds> {
        let unless = |holds: bool, instead: &dyn Fn() -> String| if holds { Ok(()) } else { Err(instead()) };
        let peer = self.session.peer.as_ref();
        Ok(match (step, &look.text) {
            (Step::ExpectSerial(wanted), _) => {
                let serial = self.machine.output()?.serial.text();
                unless(serial.contains(wanted), &|| format!("the serial output is {:?}", text::clip(&serial, 120)))
            }
            (Step::ExpectPixel { x, y, color }, _) => match &look.picture {
                Some(picture) => pixel_is(picture, *x, *y, *color),
                None => pixel_is(&self.machine.picture()?, *x, *y, *color),
            },
            (Step::ExpectCpu(fact), _) => self.cpu_is(*fact)?,
            (Step::Ping(_), _) => peer.map_or(Err(String::new()), |peer| peer.ping_result()),
            (Step::ExpectPacket(_), _) => {
                unless(peer.zip(pattern).is_some_and(|(peer, pattern)| peer.guest_sent(pattern)), &|| {
                    "the guest sent no such frame".into()
                })
            }
            (Step::ExpectNoText(unwanted), text) => {
                unless(!text.as_ref().is_some_and(|screen| shows(screen, unwanted)), &|| "it is on the screen".into())
            }
            (_, None) => {
                Err("the screen is in a graphics mode, where text cannot be read; check pixels or serial output".into())
            }
            (Step::ExpectText(wanted), Some(screen)) => {
                unless(shows(screen, wanted), &|| why_not_shown(screen, wanted))
            }
            (Step::ExpectStyled(styled), Some(screen)) => shows_styled(screen, styled),
            (_, Some(screen)) => unless(pattern.is_some_and(|pattern| pattern.is_match(&screen.text())), &|| {
                "nothing on the screen matches".into()
            }),
        })
    }

    fn cpu_is(&mut self, fact: CpuFact) -> Result<Holds> {
        let state = self.machine.state()?;
        let entered = |kinds: &[TrapKind], vector| kinds.iter().any(|&kind| state.traps.count(kind, vector) > 0);
        let (holds, instead) = match (fact, state.pics.filter(|_| self.machine.traps().is_some())) {
            (CpuFact::Idle, _) => (state.activity == Activity::Idle, "it does not wait in hlt with interrupts on"),
            (CpuFact::Halted, _) => (state.activity == Activity::Halted, "it has not halted with interrupts off"),
            (CpuFact::Paging, _) => (state.registers.paging_on(), "CR0.PG is clear"),
            (CpuFact::Irq(line), Some(pics)) => (
                entered(&[TrapKind::Irq], pics[usize::from(line / 8)].base.wrapping_add(line % 8)),
                "that IRQ was never delivered",
            ),
            (CpuFact::Vector(vector), Some(_)) => {
                (entered(&[TrapKind::Exception, TrapKind::Software], vector), "that vector was never raised")
            }
            (_, None) => crate::error::refuse!(
                "{} does not show interrupts as they happen; use --backend qemu",
                self.machine.name()
            ),
        };
        Ok(if holds { Ok(()) } else { Err(instead.into()) })
    }
}

fn mouse_events(mouse: &Mouse) -> impl Iterator<Item = MouseEvent> {
    let button = |button: Option<_>, down| button.map(|button| MouseEvent::Button { button, down });
    let movement = Some(MouseEvent::Move { dx: mouse.dx, dy: mouse.dy });
    [
        button(mouse.press, true),
        movement,
        button(mouse.release, false),
        button(mouse.click, true),
        button(mouse.click, false),
    ]
    .into_iter()
    .flatten()
}

/// Text may run over the end of a row, and may end in spaces, as a prompt does.
fn shows(screen: &TextScreen, wanted: &str) -> bool {
    let wanted = wanted.trim_end_matches('\n');
    screen.text().contains(wanted)
        || screen.cells.iter().map(|cell| cell.visible_glyph()).collect::<String>().contains(wanted)
}

fn why_not_shown(screen: &TextScreen, wanted: &str) -> String {
    let text = screen.text();
    let likeness = |line: &&str| {
        (strsim::normalized_levenshtein(&line.to_lowercase(), &text::one_line(wanted, 200).to_lowercase()) * 1000.0)
            as u32
    };
    match text.lines().map(str::trim).filter(|line| !line.is_empty()).max_by_key(likeness) {
        None => "the screen shows no text".into(),
        Some(line) if line.to_lowercase().contains(&wanted.to_lowercase()) => {
            format!("the letter case differs: the screen shows {line:?}")
        }
        Some(line) => format!("it is not on the screen; the nearest line is {line:?}"),
    }
}

fn shows_styled(screen: &TextScreen, styled: &Styled) -> Holds {
    let wanted: Vec<char> = styled.text.chars().collect();
    let mut instead = "it is not on the screen".to_owned();
    for (start, cells) in screen.cells.windows(wanted.len()).enumerate() {
        if !cells.iter().map(|cell| cell.visible_glyph()).eq(wanted.iter().copied()) {
            continue;
        }
        let (row, column) = (start / screen.columns, start % screen.columns);
        let miscoloured = cells.iter().find(|cell| {
            let wrong_ink =
                cell.glyph() != ' ' && styled.color.is_some_and(|color| !color.matches(cell.attribute & 0xF));
            wrong_ink || styled.background.is_some_and(|color| !color.matches(cell.attribute >> 4))
        });
        if miscoloured.is_none()
            && styled.row.is_none_or(|wanted| wanted == row)
            && styled.column.is_none_or(|wanted| wanted == column)
        {
            return Ok(());
        }
        instead = format!(
            "it is at row {row}, column {column}, in {}",
            screen::color_name(miscoloured.unwrap_or(&cells[0]).attribute)
        );
    }
    Err(instead)
}

fn pixel_is(picture: &image::RgbImage, x: u32, y: u32, color: Rgb) -> Holds {
    let found = picture
        .get_pixel_checked(x, y)
        .ok_or_else(|| format!("the screen is only {}x{}", picture.width(), picture.height()))?
        .0;
    if found.iter().zip(color.0).all(|(found, wanted)| found.abs_diff(wanted) <= COLOR_TOLERANCE) {
        Ok(())
    } else {
        Err(format!("that pixel is {}", String::from(Rgb(found))))
    }
}
