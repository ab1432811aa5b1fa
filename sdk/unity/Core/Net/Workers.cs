using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Net
{
    /// <summary>Owns a client's threads and tasks, so that disposing it can wait for them all.</summary>
    internal sealed class Workers
    {
        // A platform call that never notices its socket's end holds no thread, and must not hang a game that is quitting.
        private const int TaskPatienceMs = 3000;

        private readonly List<Task> tasks = new();
        private readonly List<Thread> threads = new();

        /// <summary>Runs the work on the thread pool.</summary>
        public void Run(Func<Task> work) => Track(Task.Run(work));

        public T Track<T>(T task)
            where T : Task
        {
            lock (tasks)
            {
                tasks.RemoveAll(old => old.IsCompleted);
                tasks.Add(task);
            }
            return task;
        }

        public void StartThread(string name, ThreadStart work)
        {
            var thread = new Thread(work) { Name = name, IsBackground = true };
            lock (tasks)
            {
                threads.RemoveAll(old => !old.IsAlive);
                threads.Add(thread);
                thread.Start();
            }
        }

        /// <summary>Runs work that blocks. The task fails with what it throws.</summary>
        public Task<T> RunOnThread<T>(string name, Func<T> work)
        {
            var task = new Task<T>(work, TaskCreationOptions.RunContinuationsAsynchronously);
            StartThread(name, () => task.RunSynchronously(TaskScheduler.Default));
            return task;
        }

        /// <summary>Blocks until all have ended. Each must have been told to.</summary>
        public void Join()
        {
            Task[] lastTasks;
            Thread[] lastThreads;
            lock (tasks)
            {
                lastTasks = tasks.ToArray();
            }
            Task.WaitAny(new[] { Task.WhenAll(lastTasks) }, TaskPatienceMs); // their failures are their callers' to see
            lock (tasks)
            {
                lastThreads = threads.ToArray(); // with those that the tasks started meanwhile
            }
            Array.ForEach(lastThreads, thread => thread.Join());
        }
    }
}
