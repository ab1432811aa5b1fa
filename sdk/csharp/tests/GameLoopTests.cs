using System;
using System.Collections.Generic;
using System.Threading;
using Culvert.Tests.Scripted;

namespace Culvert.Tests
{
    /// <summary>What the C# library promises beyond the shared scenarios.</summary>
    internal static class GameLoopTests
    {
        public static void AHandlerThatThrowsLosesNoEvent()
        {
            using var runner = new Runner().Play("after joining", "relay Data 1 0 0 [1] a", "relay Data 1 1 1 [1] b", "relay Data 1 0 0 [1] c");
            string heard = "";
            runner.Pipe.Received += _ => throw new FormatException();
            runner.Pipe.Received += e => heard += (char)e.Data.ToArray()[0];
            Check.Equal(3, Check.Throws<AggregateException>(() => runner.Client.Poll()).InnerExceptions.Count);
            Check.Equal("abc", heard);
        }

        public static void EventsWaitForAHandlerAndPipesShareAConnection()
        {
            using var runner = new Runner().Play("after joining");
            var joining = runner.Client.JoinAsync(FakeNetwork.TicketFor("one", "second", "voice"));
            runner.Play("client Join 2 ...", "relay MemberJoined 2 1 3 \"bob\"", "relay Joined 2 2 3 4096 \"s\"", "relay Ended 2 \"kicked\" 0 0 \"\"");
            Check.Equal((0, 1), (runner.Client.Poll(), runner.Network.Connections.Count));
            var kinds = new List<EventKind>();
            joining.Result.Received += e => kinds.Add(e.Kind);
            runner.Client.Poll();
            Check.Equal("Joined Closed", string.Join(" ", kinds));
            Check.That(runner.Pipe.CanSend && !joining.Result.CanSend, "the wrong pipe closed");
        }

        public static void APollTakesOnlyWhatWasWaiting()
        {
            using var runner = new Runner().Play("after joining", "relay Data 1 0 0 [1] a");
            runner.Pipe.Received += _ => runner.Relay.Say("Data 1 0 0 [1] again".Split(' '));
            Check.Equal(1, runner.Client.Poll());
        }

        public static void AGameThatDoesNotPollFor20SecondsKeepsItsPipe()
        {
            using var runner = new Runner().Play("after joining with resumption", "relay Data 1 0 2 [1] a", "wait 20000", "total Ack 1 1");
            runner.Play("event message bob reliable a 0 0", "quiet 20");
        }

        public static void APipeLostAsASlowReceiverComesBackOnceTheGamePolls()
        {
            using var runner = new Runner().Play("after joining", "broker one second", "repeat 70 relay Data 1 0 0 [1] x*16000", "relay Ended 1 \"slow_receiver\" 1 0 \"\"", "wait 5000");
            Check.Equal(1, runner.Network.Connections.Count);
            runner.Play("last reconnecting slow_receiver", "client Hello ...", "client Join 1 524288 1 new-nonce \"second\"");
        }

        public static void SendingNeverBlocksAndWaitingSendsKeepTheirOrder()
        {
            using var runner = new Runner().Play("after joining");
            byte[] mebibyte = new byte[1 << 20];
            Check.Fails(Reasons.TooLarge, "split it", () => runner.Pipe.Broadcast(new byte[mebibyte.Length + 1]));
            Check.Fails(Reasons.TooLarge, "split it", () => runner.Pipe.Broadcast(mebibyte, Delivery.Sequenced));
            runner.Play("send reliable x*1048576", "send reliable x*1048576", "send reliable c", "result backlog_full");
            using var cancel = new CancellationTokenSource();
            var sends = new[] { runner.Pipe.BroadcastAsync(new[] { (byte)'a' }), runner.Pipe.BroadcastAsync(mebibyte, cancel.Token), runner.Pipe.SendAsync(new[] { (byte)'b' }, new[] { "bob" }) };
            cancel.Cancel();
            runner.Play("wait 10");
            Check.That(!sends[0].IsCompleted && sends[1].IsCanceled, "the sends did not wait");
            runner.Play("relay Credit 1 9000000", "wait 3000", "repeat 2 client Data 1 0 0 [] x*1048576", "client Data 1 0 0 [] a", "client Data 1 0 0 [1] b", "quiet 20");
        }

        public static void ACancelledJoinLeavesAndHangsUp()
        {
            using var runner = new Runner();
            using var cancel = new CancellationTokenSource();
            var joining = runner.Client.JoinAsync(FakeNetwork.TicketFor("one", "first"), cancel.Token);
            cancel.Cancel();
            runner.Play("client Hello ...", "client Join ...", "client Leave 1", "wait 600");
            Check.That(joining.IsCanceled && runner.Relay.Closed, "the join goes on");
        }

        public static void ATicketAsPeoplePasteItIsReadOrNamesItsFault()
        {
            const string Text = "{\"token\":\"secret\",\"player\":\"Zo\\u00eb\"}";
            foreach (string pasted in new[] { "\uFEFF" + Text + "\r\n", " \uFEFF " + Text, $"{{\"tickets\":[{Text}]}}" })
            {
                Check.Equal("Zoë", Ticket.Parse(pasted).Player);
            }
            Check.Fails(Reasons.TicketInvalid, "cut short", () => Ticket.Parse(Text[..^1]));
            Check.Fails(Reasons.TicketInvalid, "2 tickets", () => Ticket.Parse($"{{\"tickets\":[{Text},{Text}]}}"));
            Check.Fails(Reasons.TicketInvalid, "no key", () => Ticket.Parse("{\"error\":{\"code\":\"unauthorized\",\"message\":\"no key\"}}"));
            Check.Fails(Reasons.TicketInvalid, "nested", () => Ticket.Parse(new string('[', 100_000)));
            Check.That(!Ticket.Parse(Text).ToString().Contains("secret"), "a log would show the token");
        }
    }
}
